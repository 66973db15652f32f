"""Sphinx settings. The source directory is the repository's root, so that its links resolve."""

project = "geodense"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_click"]
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "data/README.md"]
html_theme = "furo"
myst_enable_extensions = ["html_image"]
myst_heading_anchors = 3
default_role = "code"
autodoc_member_order = "bysource"
napoleon_use_ivar = True
html_show_copyright = False
smartquotes = False  # It would turn the "--" of an option into a dash.
