// Sends an answer back as an official Node SDK put it together, and prints it and the next one:
// two-turns.cjs URL chat|responses|anthropic [stream]
const [url, api, stream] = process.argv.slice(2);
const question = { role: "user", content: "Go on." };
const options = { apiKey: "dummy", maxRetries: 0 };
const result = "It worked.";
const openai = () => new (require("openai"))({ ...options, baseURL: `${url}/v1` });

const { ask, follow } = {
  anthropic: {
    ask(messages) {
      const client = new (require("@anthropic-ai/sdk"))({ ...options, baseURL: url });
      const request = { model: "m", max_tokens: 9, messages };
      return stream ? client.messages.stream(request).finalMessage() : client.messages.create(request);
    },
    follow({ content }) {
      const calls = content.filter((block) => block.type === "tool_use");
      const results = calls.map((call) => ({ type: "tool_result", tool_use_id: call.id, content: result }));
      return [
        { role: "assistant", content },
        { role: "user", content: results },
      ];
    },
  },
  chat: {
    ask(messages) {
      const { completions } = openai().chat;
      const request = { model: "m", messages };
      return stream ? completions.stream(request).finalChatCompletion() : completions.create(request);
    },
    follow({ choices: [{ message }] }) {
      return [message, ...message.tool_calls.map((call) => ({ role: "tool", tool_call_id: call.id, content: result }))];
    },
  },
  responses: {
    ask(input) {
      const request = { model: "m", input };
      return stream ? openai().responses.stream(request).finalResponse() : openai().responses.create(request);
    },
    follow({ output }) {
      const calls = output.filter((item) => item.type === "function_call");
      return [...output, ...calls.map(({ call_id }) => ({ type: "function_call_output", call_id, output: result }))];
    },
  },
}[api];

ask([question]).then(async (first) => console.log(JSON.stringify([first, await ask([question, ...follow(first)])])));
