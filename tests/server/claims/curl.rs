//! Shared cURL handles.

use test_support::SlowHttp;

use super::stage::{Stage, assert_refused, builder};

fn stage(http: &SlowHttp) -> Stage {
    Stage::new(builder(&format!(
        "$base = 'http://{}'; $multi = curl_multi_init();
         function easy($path) {{
             $easy = curl_init($GLOBALS['base'] . $path);
             curl_setopt_array($easy, [CURLOPT_RETURNTRANSFER => true, CURLOPT_PROXY => '']);
             return $easy;
         }}
         function fetch($multi, $easy, $select = true) {{
             curl_multi_add_handle($multi, $easy);
             while (curl_multi_exec($multi, $running) === CURLM_OK && !curl_multi_getcontent($easy)) {{
                 $select && curl_multi_select($multi, 600);
             }}
             curl_multi_remove_handle($multi, $easy);
             return curl_multi_getcontent($easy);
         }}
         $easy = easy('/a');",
        http.addr()
    )))
}

#[test]
fn calls_on_a_busy_easy_handle_wait_in_order() {
    let http = SlowHttp::start();
    let stage = stage(&http);
    let first = stage.held(&http.hold, "return curl_exec($easy);");
    let change = |path| {
        format!("curl_setopt($easy, CURLOPT_URL, \"$base{path}\"); $GLOBALS['order'][] = '{path}';")
    };
    let waiters = ["/b", "/c"].map(|path| stage.waiting(&change(path)));
    assert_eq!(stage.run("return curl_errno($easy);"), "0");
    let unparked = stage.run("return unparkable(fn () => curl_reset($easy));");
    assert_refused(&unparked, "AsyncException", "cannot wait");
    http.hold.release();
    assert_eq!(first.text(), "/a");
    waiters.into_iter().for_each(|waiter| _ = waiter.text());
    assert_eq!(
        stage.run("return implode($order) . curl_exec($easy);"),
        "/b/c/c"
    );
}

#[test]
fn an_easy_handle_in_a_multi_handle_is_its_adders() {
    let http = SlowHttp::start();
    let stage = stage(&http);
    let owner = stage.paused("curl_multi_add_handle($multi, $easy); pause();");
    assert_eq!(
        stage.run("return curl_setopt($easy, CURLOPT_PRIVATE, 'x');"),
        "true"
    );
    let other = stage.waiting("return curl_setopt($easy, CURLOPT_URL, $base);");
    assert_eq!(
        stage.run("return curl_multi_remove_handle($multi, $easy);"),
        "0"
    );
    assert_eq!(other.text(), "true");
    owner.resume();
}

#[test]
fn a_select_gives_way_to_other_calls_on_its_multi_handle() {
    let (slow, quick) = (SlowHttp::start(), SlowHttp::start());
    let stage = stage(&slow);
    let first = stage.held(&slow.hold, "return fetch($multi, easy('/a'));");
    let busy = "return [curl_multi_exec($multi, $running), $running];";
    assert_eq!(stage.run(busy), "[0,1]");
    for select in ["true", "false"] {
        let second = format!(
            "$own = easy(''); curl_setopt($own, CURLOPT_URL, 'http://{}/b'); return fetch($multi, $own, {select});",
            quick.addr()
        );
        assert_eq!(stage.run(&second), "/b", "select: {select}");
    }
    slow.hold.release();
    assert_eq!(first.text(), "/a");
}
