package example;

import io.modelcontextprotocol.server.McpSyncServerExchange;
import io.modelcontextprotocol.spec.McpSchema.ElicitRequest;
import java.util.Map;
import org.springaicommunity.mcp.annotation.McpTool;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.stereotype.Service;

/** A Spring AI server. */
@SpringBootApplication
public class Server {
    public static void main(String[] args) {
        SpringApplication.run(Server.class, args);
    }

    @Service
    public static class Tools {
        @McpTool(name = "echo", description = "Repeat a message")
        public String echo(String message) {
            return "Echo: " + message;
        }

        @McpTool(name = "greet", description = "Ask who is there")
        public String greet(McpSyncServerExchange exchange) {
            Map<String, Object> form = Map.of("type", "object", "properties", Map.of("name", Map.of("type", "string")));
            return "Hello, " + exchange.createElicitation(new ElicitRequest("Who?", form)).content().get("name");
        }
    }
}
