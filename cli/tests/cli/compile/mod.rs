//! Rendering a project's own files and local charts.

mod cases;
