//! A boot may use the part of `$_SERVER` that no request can set.

use super::compare_boots;
use crate::twins::{Twins, small_site};

const TAG: &str = "the request, through $_SERVER['HTTP_X_TAG']";
const WHOLE: &str = "the request, through $_SERVER as a whole";

fn compare(rows: &[(&str, &str)]) {
    compare_boots(&Twins::start("laravel", &small_site("")), rows);
}

#[test]
fn a_request_key_is_read_in_each_request_whether_present_or_not() {
    #[rustfmt::skip]
    compare(&[
        ("$seen = $_SERVER['REQUEST_URI'];", "the request, through $_SERVER['REQUEST_URI']"),
        ("$seen = $_SERVER['PHP_AUTH_USER'] ?? 'nobody';", "the request, through $_SERVER['PHP_AUTH_USER']"),
        ("$seen = isset($_SERVER['HTTP_X_TAG']);", TAG),
        ("$seen = empty($_SERVER['HTTPS']);", "the request, through $_SERVER['HTTPS']"),
        ("$seen = array_key_exists('HTTP_X_TAG', $_SERVER);", TAG),
        ("namespace App;\n$seen = array_key_exists('HTTP_X_TAG', $_SERVER);", TAG),
        ("['HTTP_HOST' => $seen] = $_SERVER;", "the request, through $_SERVER['HTTP_HOST']"),
        ("isset($_SERVER['MODE']);\n$seen = $GLOBALS['_SERVER']['HTTP_X_TAG'] ?? null;", TAG),
        ("$copy = $_SERVER; $copy['MODE'] = 1; $box = ['server' => $copy];\n$seen = $box['server']['HTTP_X_TAG'] ?? null;", TAG),
        ("$later = fn () => $_SERVER['HTTP_X_TAG'];\n$_SERVER['HTTP_X_TAG'] = 'forced';", TAG),
        ("$later = fn () => isset($_SERVER['HTTP_X_TAG']);\nunset($_SERVER['HTTP_X_TAG']);", TAG),
        ("$later = fn () => $_SERVER['HTTP_X_TAG'];\n$_SERVER += ['HTTP_X_TAG' => 'default'];", TAG),
    ]);
}

#[test]
fn the_array_as_a_whole_is_read_in_each_request() {
    #[rustfmt::skip]
    compare(&[
        ("foreach ($_SERVER as $key => $value) { $key === 'HTTP_X_TAG' && $seen = $value; }", WHOLE),
        ("$count = count($_SERVER); $later = fn () => $count === count($_SERVER);", WHOLE),
        ("$seen = in_array('red', $_SERVER, true);", WHOLE),
        ("$seen = ($_ENV + $_SERVER)['HTTP_X_TAG'] ?? null;", WHOLE),
        ("$seen = [...$_SERVER]['HTTP_X_TAG'] ?? null;", WHOLE),
        ("$seen = str_contains(json_encode([[$_SERVER]]), '\"red\"');", WHOLE),
        ("$bag = new stdClass(); $bag->all = $_SERVER; $seen = str_contains(serialize($bag), '\"red\"');", WHOLE),
        ("$box = [$_SERVER]; $box[0] += ['MODE' => 1]; $later = fn () => $box[0]['HTTP_X_TAG'] ?? null;", WHOLE),
        ("class Box { static $all; } Box::$all = $_SERVER; Box::$all += ['MODE' => 1]; $later = fn () => Box::$all['HTTP_X_TAG'] ?? null;", WHOLE),
        ("class Box implements JsonSerializable { function jsonSerialize(): array {\nreturn $_SERVER; // here\n} } $seen = str_contains(json_encode(new Box()), '\"red\"');", WHOLE),
        ("$seen = ((object) $_SERVER)->HTTP_X_TAG ?? null;", WHOLE),
        ("$seen = (new ArrayObject($_SERVER))['HTTP_X_TAG'] ?? null;", WHOLE),
        ("$seen = (fn (...$all) => $all['HTTP_X_TAG'] ?? null)(...$_SERVER);", WHOLE),
    ]);
}

#[test]
fn other_keys_and_copies_observe_nothing_and_get_the_request_later() {
    let report = "$later = fn () => array_map(fn ($it) => [$it['MODE'] ?? 0, $it['HTTP_X_TAG'] ?? 0], [$_SERVER, $copy]);";
    let boots = [
        "$copy = ['MODE' => [$_SERVER['SCRIPT_NAME'], $_SERVER['DOCUMENT_ROOT'], isset($_SERVER['APP_ENV'])]];",
        "$copy = $_SERVER; $_SERVER['MODE'] = 'live';",
        "$_SERVER['MODE'] = 'live'; $copy = $_SERVER; unset($_SERVER['MODE']);",
        "$copy = $_SERVER; $copy['MODE'] ??= 'a'; $copy['MODE'] .= 'b'; $_SERVER += ['MODE' => 'c'];",
        "$copy = (function (array $all) { $all['MODE'] = 'own'; return $all; })($_SERVER);",
        "$_SERVER['MODE'] = [1]; $copy = $_SERVER; $_SERVER['MODE'] += [1, 2];",
        "$copy = $_SERVER; $_SERVER = ['MODE' => 'replaced'];",
    ]
    .map(|boot| format!("{boot} {report}"));
    compare(&boots.each_ref().map(|boot| (boot.as_str(), "")));
}
