"""The benchmark of Varve against its peers. docs/performance.md describes the method."""
