from ag_ui_crewai import CopilotKitState, add_crewai_flow_fastapi_endpoint, agui_feedback_provider
from crewai.flow.flow import Flow, listen, start
from crewai.flow.human_feedback import human_feedback
from fastapi import FastAPI
from shop import MODEL, send_mail


class Letter(Flow[CopilotKitState]):
    @start()
    @human_feedback(
        message="Send it?",
        emit=["approved", "rejected"],
        llm=f"openai/{MODEL}",
        provider=agui_feedback_provider,
    )
    def draft(self):
        return "Dear Ann"

    @listen("approved")
    def send(self):
        self.state.messages.append({"id": "end", "role": "assistant", "content": send_mail("ann")})

    @listen("rejected")
    def drop(self):
        self.state.messages.append({"id": "end", "role": "assistant", "content": "Not sent"})


app = FastAPI()
add_crewai_flow_fastapi_endpoint(app, Letter(), "/plain")
add_crewai_flow_fastapi_endpoint(app, Letter(), "/outcomes", emit_interrupt_outcome=True)
