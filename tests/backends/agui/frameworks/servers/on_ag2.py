from ag2 import Agent, tool
from ag2.ag_ui import AGUIStream
from ag2.config import OpenAIConfig
from ag2.middleware import approval_required
from fastapi import FastAPI
from shop import MODEL, MODEL_URL, look_up, send_mail

tools = [tool(send_mail, middleware=[approval_required()]), look_up]
agent = Agent("shop", config=OpenAIConfig(MODEL, base_url=MODEL_URL, streaming=True), tools=tools)
app = FastAPI()
app.add_route("/plain", AGUIStream(agent).build_asgi())
