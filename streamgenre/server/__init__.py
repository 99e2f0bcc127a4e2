"""The HTTP API and its web page. They need the extra `server`."""
