"""The console's pages for a site. They work from its state folder alone."""
