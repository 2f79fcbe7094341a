"""The frozen data that flows between the layers. It names no framework. In prose, `backticks` mark code."""
