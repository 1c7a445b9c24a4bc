<!doctype html>
<title>Guest book</title>
<p>Visit {{ $visits }}</p>
<ul>
    @foreach ($entries as $entry)
        <li>{{ $entry }}</li>
    @endforeach
</ul>
<form method="post">
    <input type="hidden" name="_token" value="{{ csrf_token() }}">
    <input name="entry">
</form>
