"""The usual application: FastAPI, with LightGBM's `predict_proba`. It learns and keeps nothing.

It gets every easy advantage: uvloop, httptools, no access log, no thread pool and no data frame.
It answers in three styles: `plain` returns dicts, `typed` declares its answer as FastAPI teaches,
and `bare` goes around FastAPI's checks and its encoder.
"""

import sys
from typing import Any

import numpy as np
import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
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

    def answers(body: Any) -> Any:
        rows = body if isinstance(body, list) else [body]
        listed = [
            {
                "id": row["id"],
                "prediction": int(yes > no),
                "probabilities": {"0": no, "1": yes},
                "model_version": 1,
            }
            for row, (no, yes) in zip(rows, model.predict_proba(matrix(rows)).tolist(), strict=True)
        ]
        return listed if rows is body else listed[0]

    @app.post("/plain/predict", response_model=None)
    async def plain(body: list[dict[str, Any]] | dict[str, Any]) -> Any:
        return answers(body)

    @app.post("/typed/predict")
    async def typed(body: list[dict[str, Any]] | dict[str, Any]) -> list[Answer] | Answer:
        return answers(body)

    @app.post("/bare/predict")
    async def bare(request: Request) -> JSONResponse:
        return JSONResponse(answers(await request.json()))

    @app.get("/readyz")
    async def ready() -> bool:
        return True

    return app


if __name__ == "__main__":
    uvicorn.run(application(), port=int(sys.argv[1]), access_log=False, log_level="warning")
