"""A FastAPI service. Its argument is its port."""

import sys
from typing import Annotated

import uvicorn
from fastapi import Cookie, FastAPI, Form, Query, UploadFile
from pydantic import BaseModel, field_validator

app = FastAPI()


class Note(BaseModel):
    id: int
    text: str | None = None
    replies: list["Note"] = []

    @field_validator("text")
    @classmethod
    def is_quiet(cls, text: str | None) -> str | None:
        if text and text.isupper():
            raise ValueError("do not shout")
        return text


@app.put("/notes/{id}", operation_id="save_note")
def save_note(id: str, note: Note) -> dict[str, object]:
    return {"path": id, "note": note}


@app.get("/notes")
def list_notes(tag: Annotated[list[str] | None, Query()] = None, theme: Annotated[str, Cookie()] = "light") -> list[str]:
    return [*(tag or []), theme]


@app.post("/login", operation_id="login")
def login(user: Annotated[str, Form()]) -> dict[str, str]:
    return {"user": user}


@app.post("/attachments", operation_id="attach")
async def attach(title: Annotated[str, Form()], file: UploadFile) -> dict[str, str]:
    return {"title": title, "hex": (await file.read()).hex()}


uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]))
