"""The configuration of the site that ``make docs`` builds with Sphinx."""

from optics_rs import __version__

project = "optics_rs"
release = __version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
smartquotes_action = "D"  # Dashes only: the quotes in docstrings are code.
templates_path = exclude_patterns = ["templates"]

# Links to headings work as they do in a repository's viewer.
myst_heading_anchors = 4

# A name in single backticks is a link, and one that leads nowhere is a warning.
default_role = "py:obj"
nitpicky = True

# Docstrings give their types in words, so neither those nor the annotations are links.
autodoc_typehints = "none"
napoleon_use_param = napoleon_use_rtype = False
napoleon_custom_sections = [("Attributes", "params_style")]
nitpick_ignore = [("py:exc", "ValueError"), ("py:obj", "X")]

autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator",
    "exclude-members": "get_metadata_routing,set_fit_request,set_predict_request,set_score_request",
}


def find_in_package(app, env, node, text):
    """Let the docstrings of ``optics_rs`` and of ``optics_rs.plot`` link to each other's names."""
    if node["refdomain"] != "py":
        return None
    node["refspecific"] = True
    return env.get_domain("py").resolve_xref(
        env, node["refdoc"], app.builder, node["reftype"], node["reftarget"], node, text
    )


def setup(app):
    app.connect("missing-reference", find_in_package)
