"""What all HTML output shares: the Jinja2 templates, the palette and the charts."""
