"""View models built from stored data: status, exports, charts and reports."""
