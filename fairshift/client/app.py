"""The ClientApp, for simulation and deployment alike."""

from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from fairshift.client.questions import Question
from fairshift.client.wire import from_content, to_content

app = ClientApp()


@app.query()
@app.train()
@app.evaluate()
def reply(message: Message, context: Context) -> Message:
    # `flwr run` imports this file to check it, and should not wait for torch.
    from fairshift.client.node import answer

    question = from_content(message.content, Question)
    found = answer(question, context.node_config, context.run_id)
    return Message(to_content(found), reply_to=message)
