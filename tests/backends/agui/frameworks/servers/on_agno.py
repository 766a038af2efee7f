from agno.agent import Agent
from agno.db.sqlite import SqliteDb
from agno.models.openai import OpenAIChat
from agno.os.interfaces.agui import AGUI
from agno.tools import tool
from fastapi import FastAPI
from shop import MODEL, look_up, send_mail

agent = Agent(
    model=OpenAIChat(id=MODEL),
    tools=[tool(requires_confirmation=True)(send_mail), look_up],
    db=SqliteDb(db_file="agno.db"),
    add_history_to_context=True,
    telemetry=False,
)
app = FastAPI()
app.include_router(AGUI(agent=agent).get_router())
