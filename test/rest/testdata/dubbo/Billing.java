package example;

import java.util.List;
import org.apache.dubbo.config.ApplicationConfig;
import org.apache.dubbo.config.ProtocolConfig;
import org.apache.dubbo.config.RegistryConfig;
import org.apache.dubbo.config.ServiceConfig;
import org.apache.dubbo.config.bootstrap.DubboBootstrap;

/** A Dubbo provider. Arguments: application, protocol, port, version, group or "", and Nacos as nacos://HOST:PORT?username=…&password=… */
public class Billing implements Invoices {
    @Override
    public Invoice open(String customer, long cents) {
        if (cents < 0) throw new IllegalArgumentException("cents is negative");
        Invoice invoice = new Invoice();
        invoice.customer = customer;
        invoice.cents = cents;
        return invoice;
    }

    @Override
    public Invoice amend(Invoice invoice) {
        invoice.state = State.PAID;
        return invoice;
    }

    @Override
    public String describe(String prefix, int count, boolean loud) { return prefix + "/" + count + "/" + loud; }

    @Override
    public long sum(List<Long> cents) { return cents.stream().mapToLong(Long::longValue).sum(); }

    @Override
    public String echo(String text) { return text; }

    @Override
    public String find(String customer) { return "any year of " + customer; }

    @Override
    public String find(String customer, int year) { return year + " of " + customer; }

    @Override
    public void ping() {}

    public static void main(String[] args) {
        ServiceConfig<Invoices> service = new ServiceConfig<>();
        service.setInterface(Invoices.class);
        service.setVersion(args[3]);
        if (!args[4].isEmpty()) service.setGroup(args[4]);
        service.setRef(new Billing());
        ApplicationConfig application = new ApplicationConfig(args[0]);
        application.setQosEnable(false);
        DubboBootstrap.getInstance().application(application).registry(new RegistryConfig(args[5]))
                .protocol(new ProtocolConfig(args[1], Integer.parseInt(args[2]))).service(service).start().await();
    }
}
