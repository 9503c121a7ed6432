// Leaks direct buffers from a method that is called often enough to be compiled.
import java.nio.ByteBuffer;
import java.util.ArrayList;

public class Hoard {
    static final ArrayList<ByteBuffer> kept = new ArrayList<>();

    static void hoard(int size) {
        kept.add(ByteBuffer.allocateDirect(size));
    }

    public static void main(String[] arguments) {
        for (int i = 0; i < 4000; i++) hoard(50000);
        System.out.println(ProcessHandle.current().pid());
    }
}
