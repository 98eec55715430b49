package example;

import io.modelcontextprotocol.client.McpClient;
import io.modelcontextprotocol.client.McpSyncClient;
import io.modelcontextprotocol.client.transport.HttpClientSseClientTransport;
import io.modelcontextprotocol.client.transport.HttpClientStreamableHttpTransport;
import io.modelcontextprotocol.client.transport.customizer.McpSyncHttpClientRequestCustomizer;
import io.modelcontextprotocol.common.McpTransportContext;
import io.modelcontextprotocol.spec.McpClientTransport;
import io.modelcontextprotocol.spec.McpError;
import io.modelcontextprotocol.spec.McpSchema.*;
import java.net.URI;
import java.util.List;
import java.util.Map;
import org.slf4j.LoggerFactory;
import org.springframework.ai.mcp.SyncMcpToolCallback;

/**
 * Client URL TOKEN...: uses the gateway with the Java SDK, and prints what happened.
 * With several tokens it calls as Spring AI does, for each user in turn on the one session.
 */
public class Client {
    static String user;

    public static void main(String[] args) {
        ((ch.qos.logback.classic.Logger) LoggerFactory.getLogger("ROOT")).detachAndStopAllAppenders();
        user = args[1];
        try (McpSyncClient client = connect(URI.create(args[0]))) {
            if (args.length == 2) {
                tour(client);
            } else {
                serve(client, List.of(args).subList(1, args.length));
            }
        }
        System.exit(0);
    }

    static McpSyncClient connect(URI url) {
        McpSyncHttpClientRequestCustomizer bearer = (request, method, uri, body, context) ->
            request.setHeader("Authorization", "Bearer " + (context.get("token") instanceof String token ? token : user));
        String base = "http://" + url.getAuthority();
        McpClientTransport transport = url.getPath().equals("/sse")
            ? HttpClientSseClientTransport.builder(base).httpRequestCustomizer(bearer).build()
            : HttpClientStreamableHttpTransport.builder(base).httpRequestCustomizer(bearer).build();
        McpSyncClient client = McpClient.sync(transport)
            .transportContextProvider(() -> McpTransportContext.create(Map.of("token", user)))
            .capabilities(ClientCapabilities.builder().elicitation().build())
            .elicitation(request -> new ElicitResult(ElicitResult.Action.ACCEPT, Map.of("username", "ann")))
            .build();
        client.initialize();
        return client;
    }

    static void tour(McpSyncClient client) {
        System.out.println("legacy");
        System.out.println(String.join(" ", client.listTools().tools().stream().map(Tool::name).sorted().toList()));
        for (String name : List.of("test_image_content", "test_simple_text", "test_simple_text")) {
            System.out.println(call(client, "go__" + name, Map.of()));
        }
        System.out.println(call(client, "go__test_elicitation", Map.of("message", "Who?")));
    }

    static String call(McpSyncClient client, String name, Map<String, Object> arguments) {
        try {
            CallToolResult result = client.callTool(new CallToolRequest(name, arguments));
            if (result.meta() != null && result.meta().get("mcp-gateway/error") instanceof Map<?, ?> details) {
                return details.get("code").toString();
            }
            return ((TextContent) result.content().get(0)).text();
        } catch (McpError error) {
            return error.getJsonRpcError().code().toString();
        }
    }

    static void serve(McpSyncClient client, List<String> tokens) {
        Tool tool = client.listTools().tools().stream().filter(t -> t.name().equals("go__test_simple_text")).findAny().orElseThrow();
        SyncMcpToolCallback callback = SyncMcpToolCallback.builder().mcpClient(client).tool(tool).build();
        for (String token : tokens) {
            user = token;
            try {
                callback.call("{}");
                System.out.println("ran");
            } catch (RuntimeException error) {
                System.out.println("refused");
            }
        }
    }
}
