// Prints the answer that an official Node SDK puts together: model.cjs URL chat|responses|anthropic [stream]
const [url, api, stream] = process.argv.slice(2);
const messages = [{ role: "user", content: "Go on." }];
const options = { apiKey: "dummy", maxRetries: 0 };

function ask() {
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
