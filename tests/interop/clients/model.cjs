// Prints the answer that an official Node SDK puts together: model.cjs URL chat|responses|anthropic|vercel [stream]
const [url, api, stream] = process.argv.slice(2);
const messages = [{ role: "user", content: "Go on." }];
const options = { apiKey: "dummy", maxRetries: 0 };

async function askTheGateway() {
  const model = require("@ai-sdk/gateway").createGateway({ ...options, baseURL: `${url}/v3/ai` })("m");
  const request = { prompt: [{ role: "user", content: [{ type: "text", text: "Go on." }] }] };
  if (!stream) {
    const { content, finishReason } = await model.doGenerate(request);
    return [...content, { type: "finish", finishReason }];
  }
  const parts = [];
  for await (const part of (await model.doStream(request)).stream) {
    if (part.type === "error") throw new Error(part.error.message);
    parts.push(part);
  }
  return parts;
}

function ask() {
  if (api === "vercel") return askTheGateway();
  if (api === "anthropic") {
    const client = new (require("@anthropic-ai/sdk"))({ ...options, baseURL: url });
    const request = { model: "m", max_tokens: 9, messages };
    return stream ? client.messages.stream(request).finalMessage() : client.messages.create(request);
  }
  const client = new (require("openai"))({ ...options, baseURL: `${url}/v1` });
  if (api === "chat") {
    const request = { model: "m", messages };
    const { completions } = client.chat;
    return stream ? completions.stream(request).finalChatCompletion() : completions.create(request);
  }
  const request = { model: "m", input: "Go on." };
  return stream ? client.responses.stream(request).finalResponse() : client.responses.create(request);
}

ask().then((answer) => console.log(JSON.stringify(answer)));
