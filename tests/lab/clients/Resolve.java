import java.net.InetAddress;
import java.net.UnknownHostException;

/** Looks names up as a JVM does; prints what resolve.c prints. */
public class Resolve {
  public static void main(String[] names) throws UnknownHostException {
    InetAddress.getByName("localhost"); // loads the classes before any clock starts
    for (String name : names) {
      long start = System.nanoTime();
      String outcome = "found";
      try {
        InetAddress.getAllByName(name);
      } catch (UnknownHostException e) {
        outcome = "failed";
      }
      long took = System.nanoTime() - start;
      System.out.println(outcome + " " + took / 1e6);
    }
  }
}
