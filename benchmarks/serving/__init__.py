"""`driftline serve` beside FastAPI with LightGBM, under wrk."""
