"""The usual application: FastAPI, with LightGBM's `predict_proba`. It learns and keeps nothing.

It gets every easy advantage: uvloop, httptools, no access log, no thread pool and no data frame.
"""

import sys
from typing import Any

import numpy as np
import uvicorn
from fastapi import FastAPI
from lightgbm import LGBMClassifier
from pydantic import BaseModel

from benchmarks.serving.traffic import FEATURES, TRAINING_ROWS, events


class Answer(BaseModel):
    id: str
    prediction: int
    probabilities: dict[str, float]
    model_version: int


def matrix(rows: list[dict[str, Any]]) -> np.ndarray:
    return np.array([[row[name] for name in FEATURES] for row in rows])


def application() -> FastAPI:
    training = events(TRAINING_ROWS, seed=0)
    model = LGBMClassifier(n_jobs=1, verbose=-1).fit(
        matrix(training), [row["y"] for row in training]
    )
    app = FastAPI()

    @app.post("/predict")
    async def predict(body: dict[str, Any] | list[dict[str, Any]]) -> Answer | list[Answer]:
        rows = body if isinstance(body, list) else [body]
        answers = [
            Answer(
                id=row["id"],
                prediction=int(yes > no),
                probabilities={"0": no, "1": yes},
                model_version=1,
            )
            for row, (no, yes) in zip(rows, model.predict_proba(matrix(rows)).tolist(), strict=True)
        ]
        return answers if isinstance(body, list) else answers[0]

    @app.get("/readyz")
    async def ready() -> bool:
        return True

    return app


if __name__ == "__main__":
    uvicorn.run(application(), port=int(sys.argv[1]), access_log=False, log_level="warning")
