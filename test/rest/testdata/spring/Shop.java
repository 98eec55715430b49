package example;

import java.math.BigDecimal;
import java.util.List;
import java.util.Map;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.http.ResponseEntity;
import org.springframework.web.bind.annotation.*;

/** A Spring MVC service that springdoc describes. */
@SpringBootApplication
@RestController
public class Shop {
    public record Order(long id, BigDecimal price, String note, List<Order> parts) {}

    public record Filter(String colour, Integer size) {}

    @GetMapping("/articles/{sku}")
    public Map<String, Object> getArticle(@PathVariable String sku, @RequestParam(defaultValue = "") List<String> tags,
            @RequestHeader(name = "X-Region", defaultValue = "none") String region) {
        return Map.of("sku", sku, "tags", tags, "region", region);
    }

    @GetMapping("/articles")
    public Filter findArticles(Filter filter) { return filter; }

    @PostMapping("/orders")
    public Order placeOrder(@RequestBody Order order) { return order; }

    @DeleteMapping("/orders/{id}")
    public ResponseEntity<String> cancelOrder(@PathVariable long id) {
        return id == 1 ? ResponseEntity.noContent().build() : ResponseEntity.status(409).body("order " + id + " has shipped");
    }

    public static void main(String[] args) { SpringApplication.run(Shop.class, args); }
}
