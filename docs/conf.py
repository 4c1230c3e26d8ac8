"""Build the manual as a site: `sphinx-build docs build/site`, with the `docs` extra."""

project = "sksg"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
default_role = "code"
autodoc_typehints = "none"
napoleon_use_ivar = True
html_theme = "furo"
html_title = "sksg"
