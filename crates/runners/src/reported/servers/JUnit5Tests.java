import org.junit.platform.engine.FilterResult;
import org.junit.platform.engine.TestExecutionResult;
import org.junit.platform.engine.discovery.DiscoverySelectors;
import org.junit.platform.engine.support.descriptor.MethodSource;
import org.junit.platform.launcher.PostDiscoveryFilter;
import org.junit.platform.launcher.TestExecutionListener;
import org.junit.platform.launcher.TestIdentifier;
import org.junit.platform.launcher.core.LauncherDiscoveryRequestBuilder;
import org.junit.platform.launcher.core.LauncherFactory;

public class JUnit5Tests extends ChosenTests {
    @Override
    protected void run(Class<?> testClass) {
        PostDiscoveryFilter chosen = test -> FilterResult.includedIf(test.getSource()
                .filter(source -> source instanceof MethodSource)
                .map(source -> (MethodSource) source)
                .map(method -> method.getClassName().equals(testClass.getName()) && isChosen(method.getMethodName()))
                .orElse(true));
        LauncherDiscoveryRequestBuilder request = LauncherDiscoveryRequestBuilder.request()
                .selectors(DiscoverySelectors.selectClass(testClass))
                .filters(chosen)
                .configurationParameter("junit.jupiter.execution.parallel.enabled", "false");
        LauncherFactory.create().execute(request.build(), new Listener());
    }

    private class Listener implements TestExecutionListener {
        private long began;

        @Override
        public void executionStarted(TestIdentifier test) {
            began = System.nanoTime();
        }

        @Override
        public void executionFinished(TestIdentifier test, TestExecutionResult result) {
            if (test.isTest()) {
                boolean isSkipped = result.getStatus() == TestExecutionResult.Status.ABORTED;
                add(test.getLegacyReportingName(), System.nanoTime() - began, result.getThrowable().orElse(null), isSkipped);
            }
        }
    }
}
