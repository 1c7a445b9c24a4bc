<?php

namespace App\Models;

/** With Eloquent's defaults: timestamps, and a table that is named after the class. */
final class Review extends \Illuminate\Database\Eloquent\Model
{
}
