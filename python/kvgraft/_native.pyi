# The extension is private. The modules beside it give the types that users see.
from typing import Any

def __getattr__(name: str) -> Any: ...
