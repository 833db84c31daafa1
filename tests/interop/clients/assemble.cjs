// Prints what an official Node SDK makes of each prompt's stream: assemble.cjs URL API PROMPT...
const [url, api, ...prompts] = process.argv.slice(2);
const options = { apiKey: "dummy", maxRetries: 0 };
const user = (content) => [{ role: "user", content }];
const only = (type, list) => list.filter((item) => item.type === type);
const textOf = (parts) => parts.map((part) => part.text).join("");
const openai = () => new (require("openai"))({ ...options, baseURL: `${url}/v1` });

const readers = {
  async chat(prompt) {
    const stream = openai().chat.completions.stream({ model: "m", messages: user(prompt) });
    const { content, tool_calls } = (await stream.finalChatCompletion()).choices[0].message;
    return [content ?? "", Array.from(tool_calls ?? [], (call) => [call.function.name, call.function.arguments])];
  },
  async responses(prompt) {
    const { output } = await openai().responses.stream({ model: "m", input: prompt }).finalResponse();
    const text = textOf(only("message", output).flatMap((item) => item.content));
    return [text, only("function_call", output).map((call) => [call.name, call.arguments])];
  },
  async anthropic(prompt) {
    const client = new (require("@anthropic-ai/sdk"))({ ...options, baseURL: url });
    const stream = client.messages.stream({ model: "m", max_tokens: 9, messages: user(prompt) });
    const { content } = await stream.finalMessage();
    return [textOf(only("text", content)), only("tool_use", content).map((call) => [call.name, call.input])];
  },
  async vercel(prompt) {
    const model = require("@ai-sdk/gateway").createGateway({ ...options, baseURL: `${url}/v3/ai` })("m");
    const parts = [];
    for await (const part of (await model.doStream({ prompt: user([{ type: "text", text: prompt }]) })).stream) {
      if (part.type === "error") throw new Error(part.error.message);
      parts.push(part);
    }
    const text = only("text-delta", parts).map((part) => part.delta);
    return [text.join(""), only("tool-call", parts).map((call) => [call.toolName, call.input])];
  },
};

(async () => {
  const readings = [];
  for (const prompt of prompts) readings.push(await readers[api](prompt).catch(String));
  console.log(JSON.stringify(readings));
})();
