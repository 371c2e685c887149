"""The baseline for `tfbert serve`: transformers' pipeline behind Starlette and uvicorn."""

import asyncio
from argparse import ArgumentParser
from concurrent.futures import ThreadPoolExecutor

import transformers
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from benchmarks.servers import ROUTE


def serve(model: str, port: int, dtype: str) -> None:
    """One thread runs the pipeline, which is not safe to share, on one request at a time."""
    classify = transformers.pipeline(
        "text-classification", model, dtype=dtype, top_k=None, truncation=True
    )
    worker = ThreadPoolExecutor(1)

    async def predict(request: Request) -> JSONResponse:
        texts = (await request.json())["instances"]
        predictions = await asyncio.wrap_future(worker.submit(classify, texts))
        return JSONResponse({"predictions": predictions})

    routes = [Route(ROUTE, predict, methods=["POST"]), Route("/health", lambda _: JSONResponse({}))]
    uvicorn.run(Starlette(routes=routes), port=port, access_log=False, log_level="error")


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--dtype", default="float32")
    serve(**vars(parser.parse_args()))
