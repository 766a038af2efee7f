from agent_framework import Agent, tool
from agent_framework.openai import OpenAIChatCompletionClient
from agent_framework_ag_ui import add_agent_framework_fastapi_endpoint
from fastapi import FastAPI
from shop import MODEL, MODEL_URL, look_up, send_mail

agent = Agent(
    client=OpenAIChatCompletionClient(model=MODEL, base_url=MODEL_URL),
    tools=[tool(send_mail, approval_mode="always_require"), look_up],
)
app = FastAPI()
add_agent_framework_fastapi_endpoint(app, agent, "/plain", single_user=True)
