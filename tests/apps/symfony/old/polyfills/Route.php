<?php

namespace Symfony\Component\Routing\Attribute;

/** The name that the attribute has from Symfony 6.4 on, so that both layouts share their controllers. */
#[\Attribute(\Attribute::IS_REPEATABLE | \Attribute::TARGET_CLASS | \Attribute::TARGET_METHOD)]
final class Route extends \Symfony\Component\Routing\Annotation\Route
{
}
