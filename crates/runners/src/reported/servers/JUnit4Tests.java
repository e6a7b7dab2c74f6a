import org.junit.runner.Description;
import org.junit.runner.JUnitCore;
import org.junit.runner.Request;
import org.junit.runner.manipulation.Filter;
import org.junit.runner.notification.Failure;
import org.junit.runner.notification.RunListener;

public class JUnit4Tests extends ChosenTests {
    @Override
    protected void run(Class<?> testClass) {
        JUnitCore core = new JUnitCore();
        core.addListener(new Listener());
        core.run(Request.aClass(testClass).filterWith(new Chosen()));
    }

    private class Chosen extends Filter {
        @Override
        public boolean shouldRun(Description description) {
            return description.getMethodName() == null || isChosen(description.getMethodName());
        }

        @Override
        public String describe() {
            return "the chosen tests";
        }
    }

    private class Listener extends RunListener {
        private long began;
        private Throwable failure;
        private boolean isSkipped;

        @Override
        public void testStarted(Description description) {
            began = System.nanoTime();
            failure = null;
            isSkipped = false;
        }

        @Override
        public void testFailure(Failure first) {
            failure = failure == null ? first.getException() : failure;
        }

        @Override
        public void testAssumptionFailure(Failure assumption) {
            isSkipped = true;
        }

        @Override
        public void testFinished(Description description) {
            add(String.valueOf(description.getMethodName()), System.nanoTime() - began, failure, isSkipped);
        }
    }
}
