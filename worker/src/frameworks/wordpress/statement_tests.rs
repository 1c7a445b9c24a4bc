use super::Action::{Control, Delete, Read, Unknown, Write};
use super::parse;

#[test]
fn statements_name_their_action_and_tables() {
    #[rustfmt::skip]
    let rows = [
        ("SELECT a, b FROM wp_posts p, `db`.`WP_Terms` AS t WHERE x IN (1, 2) ORDER BY a, b", Read, "wp_posts wp_terms"),
        ("(SELECT 1 FROM a) UNION (SELECT 2 FROM b LEFT JOIN c ON (b.x = c.order), d)", Read, "a b c d"),
        ("SELECT 1 FROM (SELECT x, y FROM a) s, (b, c) WHERE z = (SELECT 1 FROM d)", Read, "a b c d"),
        ("SELECT 1 FROM a USE INDEX FOR ORDER BY (i), b FOR UPDATE", Read, "a b"),
        ("/* FROM x */ SELECT 'it\\'s FROM y; DROP' -- FROM z\nFROM a;", Read, "a"),
        ("WITH r AS (SELECT 1 FROM a) SELECT * FROM r", Read, "a r"),
        ("INSERT IGNORE a (x, y) VALUES (1, 2), (3, 4) ON DUPLICATE KEY UPDATE x = 1, y = 2", Write, "a"),
        ("REPLACE INTO a SELECT * FROM b", Write, "a b"),
        ("UPDATE LOW_PRIORITY a, b JOIN c SET x = 1, y = 2", Write, "a b c"),
        ("DELETE x, y FROM a x, b y WHERE 1", Delete, "a b"),
        ("COMMIT", Control, ""),
        ("TRUNCATE a", Unknown, ""),
        ("CALL tidy()", Unknown, ""),
        ("SELECT 1 /*! FROM a */", Unknown, ""),
        ("SELECT 'open", Unknown, ""),
    ];
    for (text, action, tables) in rows {
        let [found] = &parse(text.as_bytes())[..] else {
            panic!("{text} is one statement");
        };
        let found = (found.action, found.tables.join(" "));
        assert_eq!(found, (action, tables.into()), "{text}");
    }
}

#[test]
fn a_key_is_found_only_if_no_other_row_can_change() {
    #[rustfmt::skip]
    let rows = [
        ("UPDATE `o` SET `option_value` = 'x' WHERE `option_name` = 'cron'", true),
        ("DELETE FROM m WHERE post_id = 1 AND meta_key = 'cron'", true),
        ("INSERT INTO m (`id`, `meta_key`) VALUES (1, 'cron') ON DUPLICATE KEY UPDATE a = VALUES(a)", true),
        ("INSERT INTO m (id, meta_key) VALUES (1, 'cron'), (2, 'other')", false),
        ("UPDATE o SET v = 1 WHERE option_name = 'cron' OR 1", false),
        ("UPDATE o SET option_name = 'home' WHERE option_name = 'cron'", false),
        ("UPDATE o, p SET p.v = 1 WHERE option_name = 'cron'", false),
        ("UPDATE o SET v = ' WHERE option_name = \\'cron\\''", false),
    ];
    for (text, has_key) in rows {
        let expected = has_key.then_some(&b"cron"[..]);
        assert_eq!(parse(text.as_bytes())[0].key, expected, "{text}");
    }
}

#[test]
fn the_clock_and_chance_are_noticed() {
    let is_volatile = |text: &str| parse(text.as_bytes())[0].is_volatile;
    assert!(is_volatile("SELECT 1 FROM a WHERE at < NOW()"));
    assert!(is_volatile("SELECT UNIX_TIMESTAMP()"));
    assert!(!is_volatile("SELECT UNIX_TIMESTAMP(at), 'now' FROM a"));
}

#[test]
fn fuzz_no_value_changes_what_a_statement_does() {
    let pieces = [
        "'", "\"", "`", "\\", "(", ")", ",", ";", ".", "/*", "*/", "-- ", "#", "\n", "a", "=",
        " FROM ", " WHERE ", "INSERT ", "UPDATE ", " VALUES ", "meta_key",
    ];
    fuzz::check(3000, &pieces, |input| {
        let names = parse(input).into_iter().flat_map(|it| it.tables);
        let is_plain = |it: char| it.is_ascii_alphanumeric() || it == '_';
        assert!(names.collect::<String>().chars().all(is_plain));
        let mut text = b"UPDATE t SET v = '".to_vec();
        for &byte in input {
            text.extend(matches!(byte, b'\'' | b'\\').then_some(b'\\'));
            text.push(byte);
        }
        text.extend(b"' WHERE meta_key = 'k'");
        assert_eq!(
            parse(&text),
            parse(b"UPDATE t SET v = 1 WHERE meta_key = 'k'")
        );
        true
    });
}
