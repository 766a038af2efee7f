from ag_ui_adk import ADKAgent, AGUIToolset, add_adk_fastapi_endpoint
from fastapi import FastAPI
from google.adk.agents import LlmAgent
from google.adk.apps import App, ResumabilityConfig
from google.adk.models.lite_llm import LiteLlm
from google.adk.tools import FunctionTool
from shop import MODEL, look_up, send_mail

app = FastAPI()
for path, outcomes in (("/plain", False), ("/outcomes", True)):
    tools = [FunctionTool(send_mail, require_confirmation=True), look_up, AGUIToolset()]
    agent = LlmAgent(name="shop", model=LiteLlm(f"openai/{MODEL}"), tools=tools)
    resumable = ResumabilityConfig(is_resumable=True)
    shop = App(name=path[1:], root_agent=agent, resumability_config=resumable)
    served = ADKAgent.from_app(shop, user_id="user", emit_interrupt_outcome=outcomes)
    add_adk_fastapi_endpoint(app, served, path)
