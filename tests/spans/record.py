"""Records the files beside this script by running two instrumented agents offline, on scripted models.

Each asks for the weather in "Olso", is told that there is no such city, and tries again with "Oslo".
Run it in an environment of its own:

    pip install pydantic-ai-slim openai-agents openinference-instrumentation-openai-agents \
        opentelemetry-sdk opentelemetry-exporter-otlp-proto-common
"""

import base64
import json
import re
import sys
from pathlib import Path

import agents
import pydantic_ai
from google.protobuf.json_format import MessageToDict
from httpx2 import AsyncClient, MockTransport, Response
from openai import AsyncOpenAI
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic_ai.models.instrumented import InstrumentationSettings
from pydantic_ai.models.test import TestModel

HERE = Path(__file__).parent


def spans_of(run):
    exporter, provider = (
        InMemorySpanExporter(),
        TracerProvider(resource=Resource({"service.name": "weather"})),
    )
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    run(provider)
    return exporter.get_finished_spans()


def run_pydantic_ai(provider):
    class Misspelling(TestModel):
        def gen_tool_args(self, tool):
            return {"city": next(cities)}

    cities = iter(["Olso", "Oslo"])
    pydantic_ai.Agent.instrument_all(InstrumentationSettings(tracer_provider=provider))
    agent = pydantic_ai.Agent(Misspelling(), name="forecaster")

    @agent.tool_plain
    def weather(city: str) -> str:
        if city != "Oslo":
            raise pydantic_ai.ModelRetry(f"City not found: {city}")
        return "Snow"

    agent.run_sync("What is the weather in Olso?")


def run_openai_agents(provider):
    def call(city):
        arguments = json.dumps({"city": city})
        return {"type": "function_call", "call_id": f"call_{city}", "name": "weather", "arguments": arguments}

    text = {"type": "output_text", "text": "It snows.", "annotations": []}
    said = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [text]}
    outputs = enumerate([call("Olso"), call("Oslo"), said], 1)

    def respond(request):
        number, item = next(outputs)
        usage = {
            "input_tokens": 100 * number,
            "input_tokens_details": {"cached_tokens": 40, "cache_write_tokens": 0},
            "output_tokens": 10,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": 100 * number + 10,
        }
        body = {"id": f"resp_{number}", "object": "response", "model": "gpt-4.1", "output": [item]}
        return Response(200, json=body | {"usage": usage})

    @agents.function_tool
    def weather(city: str) -> str:
        if city != "Oslo":
            raise ValueError(f"City not found: {city}")
        return "Snow"

    OpenAIAgentsInstrumentor().instrument(tracer_provider=provider, exclusive_processor=True)
    client = AsyncOpenAI(api_key="unused", http_client=AsyncClient(transport=MockTransport(respond)))
    agent = agents.Agent("forecaster", model=agents.OpenAIResponsesModel("gpt-4.1", client), tools=[weather])
    return agents.Runner.run_sync(agent, "What is the weather in Olso?")


def as_otlp(span):
    """A line as the Collector's file exporter writes it: protobuf's JSON, but with ids in hex."""
    text = json.dumps(MessageToDict(encode_spans([span]), use_integers_for_enums=True), separators=(",", ":"))
    ids = r'("(?:trace|span|parentSpan)Id":")([^"]+)'
    return re.sub(ids, lambda found: found[1] + base64.b64decode(found[2]).hex(), text)


def write(name, texts):
    (HERE / name).write_text(
        "".join(text.replace(sys.prefix, "").replace(str(HERE), "") + "\n" for text in texts)
    )


if __name__ == "__main__":
    for name, run in {"pydantic-ai": run_pydantic_ai, "openinference": run_openai_agents}.items():
        spans = spans_of(run)
        write(f"{name}.otlp.jsonl", map(as_otlp, spans))
        write(f"{name}.console.json", (span.to_json() for span in spans))  # as ConsoleSpanExporter prints
