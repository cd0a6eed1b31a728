"""Calls a server through KServe's client and prints what came back. Run by a Python that has KServe."""

import asyncio
import json
import sys

import numpy as np
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig


async def call(url, model, rows):
    answers = []
    async with InferenceRESTClient(RESTConfig(protocol="v2")) as client:
        health = [await client.is_server_live(url), await client.is_server_ready(url)]
        health += [await client.is_model_ready(url, name) for name in (model, "absent")]
        for binary in (False, True):
            tensor = InferInput("input-0", list(rows.shape), "FP64")
            tensor.set_data_from_numpy(rows, binary_data=binary)
            request = InferRequest(model, [tensor], request_id="7", parameters={"binary_data_output": binary})
            response = await client.infer(url, request, model_name=model)
            answers.append({"id": response.id} | {each.name: each.as_numpy().tolist() for each in response.outputs})
    return {"health": health, "answers": answers}


if __name__ == "__main__":
    url, model, rows = sys.argv[1:]
    print(json.dumps(asyncio.run(call(url, model, np.array(json.loads(rows)))), default=bytes.decode))
