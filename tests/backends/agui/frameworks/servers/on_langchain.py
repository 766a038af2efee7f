from ag_ui_langgraph import LangGraphAgent, add_langgraph_fastapi_endpoint
from fastapi import FastAPI
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import MemorySaver
from shop import MODEL, look_up, send_mail

app = FastAPI()
for mode in ("batched", "per_call"):
    for ending, outcomes in (("", False), ("-outcomes", True)):
        graph = create_agent(
            ChatOpenAI(model=MODEL),
            [send_mail, look_up],
            middleware=[HumanInTheLoopMiddleware({"send_mail": True}, interrupt_mode=mode)],
            checkpointer=MemorySaver(),
        )
        agent = LangGraphAgent(name="shop", graph=graph, emit_interrupt_outcome=outcomes)
        add_langgraph_fastapi_endpoint(app, agent, f"/{mode}{ending}")
