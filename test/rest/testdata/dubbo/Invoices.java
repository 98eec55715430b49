package example;

import java.math.BigDecimal;
import java.util.List;
import java.util.Map;

public interface Invoices {
    Invoice open(String customer, long cents);

    Invoice amend(Invoice invoice);

    String describe(String prefix, int count, boolean loud);

    long sum(List<Long> cents);

    String echo(String text);

    String find(String customer);

    String find(String customer, int year);

    void ping();

    enum State { OPEN, PAID }

    class Invoice implements java.io.Serializable {
        public String customer;
        public long cents;
        public BigDecimal rate;
        public State state;
        public Map<String, String> labels;
        public List<Invoice> parts;
    }
}
