// client.ts SDK URL TOKEN: uses the gateway with the TypeScript SDK, and prints what happened. SDK is v1 or v2.
import * as v2 from "@modelcontextprotocol/client";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const [sdk, address, token] = process.argv.slice(2);
const url = new URL(address);
const info = { name: "interop", version: "1" };
const capabilities = { elicitation: {} };
const options = { requestInit: { headers: { Authorization: `Bearer ${token}` } } };
const accept = async () => ({ action: "accept" as const, content: { username: "ann" } });

async function connect(): Promise<[Client | v2.Client, string | undefined]> {
  if (sdk === "v2") {
    const client = new v2.Client(info, { capabilities, versionNegotiation: { mode: "auto" } });
    client.setRequestHandler("elicitation/create", accept);
    await client.connect(new v2.StreamableHTTPClientTransport(url, options));
    return [client, client.getProtocolEra()];
  }
  const client = new Client(info, { capabilities });
  client.setRequestHandler(ElicitRequestSchema, accept);
  await client.connect(url.pathname === "/sse" ? new SSEClientTransport(url, options) : new StreamableHTTPClientTransport(url, options));
  return [client, "legacy"];
}

const [client, era] = await connect();

async function call(name: string, args: Record<string, unknown> = {}): Promise<string> {
  try {
    const result = await client.callTool({ name, arguments: args });
    const details = result._meta?.["mcp-gateway/error"] as { code: string } | undefined;
    return details?.code ?? (result.content as { text: string }[])[0].text;
  } catch (error) {
    return String((error as { code?: number }).code ?? error);
  }
}

console.log(era);
console.log((await client.listTools()).tools.map((tool) => tool.name).sort().join(" "));
for (const name of ["test_image_content", "test_simple_text", "test_simple_text"]) {
  console.log(await call(`go__${name}`));
}
console.log(await call("go__test_elicitation", { message: "Who?" }));
await client.close();
