<?php
// 50 KB of markup that compresses about as well as a real page, the same on every request.

$page = '<!doctype html><title>Catalogue</title><table>';
for ($row = 0; strlen($page) < 50_000; $row++) {
    $code = crc32("item $row");
    $page .= "<tr class=\"item\"><td><a href=\"/items/$code\">Item $row</a></td>"
        . '<td class="price">' . $code % 9973 . "</td><td class=\"stock\">In stock</td></tr>\n";
}
echo $page, '</table>';
