import java.io.IOException;
import java.net.URI;

/** Prints the body of each URL, with a JVM's own TLS. */
public class Fetch {
  public static void main(String[] urls) throws IOException {
    for (String url : urls) {
      URI.create(url).toURL().openStream().transferTo(System.out);
    }
    System.out.flush();
  }
}
