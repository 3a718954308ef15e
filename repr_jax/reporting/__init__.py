"""Figures, tables and HTML pages, for one run or many.

    Loading    runs (one run), grouping (seeds, conditions and problems)
    Rows       methods (default names and order), rows (those of one problem, in blocks)
    Tables     formatting, tables, study_tables, group_tables
    Files      markup (LaTeX and Markdown), exports (CSV)
    Figures    figures (style, saving and samples), score_figures, comparison_figures, labels (names
               with no glyphs)
    Pages      html (the page builder), sections (those that both reports have)
    Outputs    run_report, comparison_report, comparison (`repr_jax.compare`)

The command line imports `tables` at start-up, so it must not import JAX, SciPy or Matplotlib.
"""
