//! Maven itself, with the plug-ins and JUnit of Debian's repository.

use super::*;

pub(crate) const MAVEN: &[&str] = &["mvn", "--offline", "-Dmaven.repo.local=/usr/share/maven-repo", "test"];
pub(crate) const MODULES: &str = "<packaging>pom</packaging><modules><module>a</module><module>b</module></modules>";
pub(crate) const PARENT: &str = "<project><modelVersion>4.0.0</modelVersion><groupId>g</groupId><artifactId>all</artifactId><version>1</version>
<packaging>pom</packaging><modules><module>a</module><module>b</module></modules>
<properties><maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target></properties>
<dependencies><dependency><groupId>org.junit.jupiter</groupId><artifactId>junit-jupiter-engine</artifactId><version>debian</version></dependency></dependencies>
</project>";
const MODULE: &str = "<project><modelVersion>4.0.0</modelVersion><artifactId>NAME</artifactId>
<parent><groupId>g</groupId><artifactId>all</artifactId><version>1</version></parent></project>";
pub(crate) const RED: &str = "package p;
import org.junit.jupiter.api.*;
class ATest {
    @Test void green() {}
    @Nested class Inner {
        @Test void red() { Assertions.fail(); }
    }
}";
pub(crate) const TELLTALE: &str = "class BTest {
    @org.junit.jupiter.api.Test void leavesAMark() { new java.io.File(\"mark\").delete(); }
}";

#[test]
#[ignore = "second tier: needs scripts/setup-heavy"]
fn a_quick_run_shares_the_jvm_of_maven_unless_the_project_sets_one_up() {
    let test = "class ATest { @org.junit.jupiter.api.Test void shares() {
        org.junit.jupiter.api.Assertions.assertTrue(System.getProperty(\"sun.java.command\").contains(\"classworlds\")); } }";
    let pom = PARENT.replace(MODULES, "<description>A fork, packed by jar-no-fork</description>");
    // The portable back end shares a large folder with the work tree, where it could not be written.
    let old_build = "0".repeat(9 << 20);
    let files = [
        ("pom.xml", &*pom),
        ("src/test/java/ATest.java", test),
        (".gitignore", "target"),
        ("target/old.jar", &old_build),
    ];
    let fixture = Fixture { backend: Backend::Portable, ..Fixture::new(&files) };
    let suite = fixture.suite(MAVEN, SandboxSettings::default());
    assert!(is_green(&run(&suite, suite.base(), Mode::Fast)));
    for setting in ["<argLine>-Xss2m</argLine>", "<surefire.timeout>60</surefire.timeout>"] {
        let own = edited(suite.base(), "pom.xml", "<properties>", &format!("<properties>{setting}"));
        assert!(run(&suite, &own, Mode::Fast).failure(&"ATest::shares".into()).is_some(), "{setting}");
    }
}

#[test]
#[ignore = "second tier: needs scripts/setup-heavy"]
fn every_module_is_read_and_only_chosen_classes_run() {
    let fixture = Fixture::new(&[
        ("pom.xml", PARENT),
        ("a/pom.xml", &MODULE.replace("NAME", "a")),
        ("a/src/test/java/p/ATest.java", RED),
        ("b/pom.xml", &MODULE.replace("NAME", "b")),
        ("b/src/test/java/BTest.java", TELLTALE),
        ("b/src/test/java/q/ATest.java", "package q; class ATest {}"),
        ("b/src/test/java/q/Assertions.java", "package q; class Assertions {}"),
        ("b/mark", ""),
    ]);
    let suite = fixture.suite(MAVEN, SandboxSettings::default());
    let red = "p.ATest$Inner::red Failed at a/src/test/java/p/ATest.java:6\n";
    let whole = run(&suite, suite.base(), Mode::Cold);
    assert_eq!(outcomes(&whole), format!("BTest::leavesAMark Passed\n{red}p.ATest::green Passed\n"));
    assert_eq!(whole.written, ["b/mark"]);
    let plan = TestPlan::only(["p.ATest$Inner::red".into()], plan(Mode::Cold).timeouts);
    let chosen = suite.run(suite.base(), &plan, &Cancel::default()).unwrap();
    assert_eq!((outcomes(&chosen), chosen.written), (red.into(), Vec::new()));
}

#[test]
#[ignore = "second tier: needs scripts/setup-heavy"]
fn only_the_classes_in_focus_run() {
    let files = [
        ("b/src/test/java/q/BTest.java", &*format!("package q;\n{TELLTALE}")),
        ("pom.xml", PARENT),
        ("a/pom.xml", &MODULE.replace("NAME", "a")),
        ("a/src/test/java/p/ATest.java", RED),
        ("b/pom.xml", &MODULE.replace("NAME", "b")),
    ];
    focus::check(&files, MAVEN, "q.BTest::leavesAMark Passed\n");
}
