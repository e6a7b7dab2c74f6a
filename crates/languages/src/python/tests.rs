use switchback_events::RepoPath;

use crate::checks::{check_measures, dependencies, have_same_shape};

#[test]
fn branches_and_source_lines_are_counted() {
    let code = "class A:\n  def f(x):\n    '''Doc\n    '''\n    # So.\n    def g(): return x or 1\n    return [y for y in x if y]\n";
    check_measures(RepoPath::new("a.py"), code, "A.f 4 3, A.f.g 2 1");
}

#[test]
fn layout_comments_and_local_names_are_no_part_of_a_shape() {
    let other = "def f(a):\n  # So.\n  sum = (a + 1)\n\n  return g(\n sum, \"b\",\n)\n";
    assert!(have_same_shape(RepoPath::new("a.py"), "def f(a):\n    x = a+1\n    return g(x, 'b')\n", other));
}

#[test]
fn all_that_can_change_a_result_is_part_of_a_shape() {
    for (code, one, other) in [
        ("def f(a):\n    if a:\n        g()\n@h()\n", "    ", "        "),
        ("def f(a, b):\n    return @\n", "(a + b) * 2", "a + b * 2"),
        ("def f(@):\n    @ = 1\n", "a", "b"),
        ("def f():\n    global @\n    @ = 1\n", "a", "b"),
        ("def f(o):\n    @ = 1\n    return o.@\n", "a", "b"),
        ("def f():\n    @ = 1\n    return g(@=@)\n", "a", "b"),
        ("def f():\n    return '@\\n'\n", "a", "b"),
        ("def f():\n    return @'a'\n", "b", ""),
        ("def f(a):\n    return a[1@]\n", ",", ""),
    ] {
        assert!(!have_same_shape(RepoPath::new("a.py"), &code.replace('@', one), &code.replace('@', other)), "{code}");
    }
}

#[test]
fn each_manifest_gives_its_dependencies_and_nothing_else() {
    for (path, text, expected) in [
        (
            "pyproject.toml",
            "[project]\nname = 'x'\ndependencies = ['A_b >= 1']\n[dependency-groups]\ndev = ['c']",
            "a-b >=1, c ",
        ),
        ("pyproject.toml", "[tool.poetry.dependencies]\na = '^1'\n[tool.setuptools]\npackages = ['x']", "a ^1"),
        (
            "requirements/dev.txt",
            "# So.\n-r base.txt\na==1 \\\n  --hash=sha256:0\ngit+https://h/b",
            "a ==1, git+https://h/b git+https://h/b",
        ),
        ("setup.py", "setup(name='x', install_requires=['a[b]>=1', \"c\"], packages=['x'])", "a [b]>=1, c "),
        ("setup.cfg", "[options]\ninstall_requires =\n  a>=1\nzip_safe = no", "a >=1"),
    ] {
        assert_eq!(dependencies(path.as_ref(), text), expected, "{text}");
    }
}
