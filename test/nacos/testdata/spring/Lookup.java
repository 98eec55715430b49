package example;

import com.alibaba.cloud.ai.mcp.nacos.service.NacosMcpOperationService;
import java.util.Properties;

/** Lookup ADDRESS NAMESPACE USER PASSWORD NAME VERSION: prints the endpoints that Spring's load-balanced clients would use. */
public class Lookup {
    public static void main(String[] args) throws Exception {
        var nacos = new Properties();
        nacos.put("serverAddr", args[0]);
        nacos.put("namespace", args[1]);
        nacos.put("username", args[2]);
        nacos.put("password", args[3]);
        var server = new NacosMcpOperationService(nacos).getServerEndpoint(args[4], args[5]);
        for (var endpoint : server.getMcpEndpointInfoList()) {
            System.out.printf("endpoint %s %s:%d%s%n", server.getProtocol(), endpoint.getAddress(), endpoint.getPort(), server.getExportPath());
        }
        System.exit(0);
    }
}
