//! The scripts of Vue and Svelte files are code like any other.

use crate::project::{Project, Ran, assert_says, tools};

const VUE: &str = "<script setup lang=\"ts\">\nconst props = defineProps<{ total: number }>()\n\n\
                   function fee(total: number) {\n  return total > 50 ? 0 : 5\n}\n</script>\n\n\
                   <template>\n  <p>{{ fee(props.total) }}</p>\n</template>\n";
const SVELTE: &str = "<script>\n  let { total } = $props();\n\n  function fee(total) {\n    return total > 50 ? 0 : 5;\n  }\n\
                      </script>\n\n<p>{fee(total)}</p>\n";

#[test]
fn imports_and_names_are_followed_into_components() {
    let project = Project::quick(&[
        ("switchback.toml", "[architecture]\nlayers = [\"ui\", \"core\"]\n"),
        ("core/rule.ts", "export function rule() {}\nexport function other() {}\n"),
        (
            "ui/Page.vue",
            "<template>{{ rule() }}</template>\n<script>\nimport { rule } from '../core/rule'\nexport default {}\n</script>\n",
        ),
        ("ui/main.ts", "import Page from './Page.vue'\nconsole.log(Page)\n"),
    ]);
    assert_says(project.run(&["rename", "rule", "law"]).stderr, &["the markup of ui/Page.vue"]);
    project.edit("ui/Page.vue", "<script>", "<script setup>");
    project.edit("ui/Page.vue", "export default {}\n", "");
    project.judge(&["check"], "accepted");
    project.edit("core/rule.ts", "export function rule() {}\n", "");
    project.write("core/Box.svelte", "<p>Box</p>\r\n<script>\r\n  import Page from '../ui/Page.vue';\r\n</script>");
    let findings = project.judge(&["check"], "rejected")["findings"].take();
    let place = |it: &serde_json::Value| format!("{} {}:{}", it["gate"], it["path"], it["line"]).replace('"', "");
    let places = Vec::from_iter(findings.as_array().unwrap().iter().map(place)).join(", ");
    assert_says(places, &["layers core/Box.svelte:3", "names ui/Page.vue:3"]);
}

#[test]
#[ignore = "second tier: needs Vue and Svelte"]
fn both_kinds_are_mended_and_probed_under_vitest() {
    let settings = "import vue from '@vitejs/plugin-vue'\nimport { svelte } from '@sveltejs/vite-plugin-svelte'\n\
                    export default { plugins: [vue(), svelte()] }\n";
    let test = "import { test, expect } from 'vitest'\nimport { createSSRApp } from 'vue'\n\
        import { renderToString } from 'vue/server-renderer'\nimport { render } from 'svelte/server'\n\
        import A from './Fee.vue'\nimport B from './Fee.svelte'\n\n\
        test.each([[49, 5], [50, 0], [51, 0]])('%i', async (total, fee) => {\n  \
        expect(await renderToString(createSSRApp(A, { total }))).toContain(`<p>${fee}</p>`)\n  \
        expect(render(B, { props: { total } }).body).toContain(`<p>${fee}</p>`)\n})\n";
    let project = Project::new(&[
        ("package.json", r#"{ "type": "module" }"#),
        ("switchback.toml", "[test]\ncommand = [\"node_modules/.bin/vitest\", \"run\"]\n[gates]\nmutants = \"off\"\n"),
        (".gitignore", "node_modules\n"),
        ("vite.config.js", settings),
        ("Fee.vue", VUE),
        ("Fee.svelte", &SVELTE.replace("> 50", ">= 50")),
        ("fee.test.js", test),
    ]);
    let link = r#"mkdir -p node_modules/.vite-temp && ln -s "$0"/* "$0/.bin" node_modules"#;
    assert_eq!(Ran::of(project.program("sh").args(["-c", link]).arg(tools().with_file_name("node_modules"))).status, 0);
    let run = project.fix_with("function fee(total: number) {\n  return total >= 50 ? 0 : 5\n}", "fixed");
    assert_eq!(project.requests()[0]["symbol"], "fee");
    assert_says(&run["checked"], &["the tests load Fee.vue"]);
    project.git_apply(&run);
    assert_eq!(project.read("Fee.vue"), VUE.replace("> 50", ">= 50"));

    project.commit();
    project.edit(
        "Fee.svelte",
        "    return",
        "    if (total < 0) {\n      throw new RangeError('below zero');\n    }\n    return",
    );
    let outcome = project.verify(&["--backend", "portable"], "accepted");
    assert_eq!(outcome["untested"], serde_json::json!([{ "path": "Fee.svelte", "line": 6, "end_line": 6 }]));
}
