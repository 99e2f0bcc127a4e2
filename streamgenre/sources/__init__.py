"""Where audio comes from. Each source fills a feed from a thread of its own."""
