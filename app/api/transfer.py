"""Routes for downloading and importing model files."""

from typing import Annotated

from anyio import to_thread
from fastapi import Path, Request, Response
from fastapi.responses import StreamingResponse

from app.api.downloads import download
from app.api.errors import problems
from app.api.routing import NameInPath, TheRuntime, VersionInPath, resource
from app.api.uploads import FILE_FIELD, receive_form
from app.problems import Conflict, Invalid, Oversized
from app.services import registry, transfer
from app.services.registry import Version
from app.services.shapes import Name
from app.storage import MODEL_FILE

router = resource("/models", "Models")

FILE_TYPE = "application/octet-stream"
FORM_SCHEMA = {
    "type": "object",
    "required": [FILE_FIELD],
    "properties": {FILE_FIELD: {"type": "string", "format": "binary", "description": "A Tallywood model file."}},
    "additionalProperties": False,
}


@router.get(
    "/{name}/versions/{version}/file",
    response_class=StreamingResponse,
    responses={200: {"content": {FILE_TYPE: {}}}, **problems(Conflict, Oversized)},
)
async def download_model(
    name: NameInPath, version: VersionInPath, runtime: TheRuntime, format: transfer.Format = "tallywood"
) -> StreamingResponse:
    """The model, for `tallywood.load`, another server or an ONNX runtime. An FLT model holds some training rows."""
    number, folder = await to_thread.run_sync(registry.number_and_folder, runtime.backend, name, version)
    if format == "onnx":
        file = await to_thread.run_sync(runtime.transfers.open_onnx, folder, limiter=runtime.transfer_thread)
    else:
        file = await to_thread.run_sync(runtime.backend.artifacts.open, folder, MODEL_FILE)
    return download(file, f"{name}-{number}.{format}", FILE_TYPE)


@router.post(
    "/{name}/import",
    status_code=201,
    responses=problems(Conflict, Oversized),
    openapi_extra={"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": FORM_SCHEMA}}}},
)
async def import_model(
    name: Annotated[Name, Path(examples=["iris"])], request: Request, response: Response, runtime: TheRuntime
) -> Version:
    """Make a downloaded or saved model file the next version. It is checked, and none of it is run as code."""
    with runtime.backend.artifacts.scratch() as scratch:
        folder = scratch / "version"
        folder.mkdir()
        form = await receive_form(request, folder / MODEL_FILE, runtime.backend.settings)
        if form.fields:
            raise Invalid(f"An import takes no options. Send only the part `{FILE_FIELD}`.", "invalid_form")
        version = await to_thread.run_sync(runtime.transfers.add, name, folder, limiter=runtime.transfer_thread)
    response.headers["Location"] = f"{router.prefix}/{name}/versions/{version.version}"
    return version
