<?php

namespace App\Http;

use Illuminate\Support\Facades\{DB, Redis};

class Orders
{
    public function show(int $id): array
    {
        return oxphp_apm_trace('order', function () use ($id) {
            Redis::set("order:$id", DB::connection('shop')->table('orders')->where('id', $id)->value('total'));
            return ['total' => Redis::get("order:$id"), 'paid' => oxphp_apm_trace('payment', $this->pay(...))];
        }, ['order.id' => $id]);
    }

    /** The service answers with the path that it was asked for. */
    private function pay(): string
    {
        $curl = curl_init(getenv('PAYMENTS_URL') . '/' . oxphp_apm_header());
        curl_setopt($curl, CURLOPT_HTTPHEADER, ['traceparent: ' . oxphp_apm_header()]);
        curl_setopt($curl, CURLOPT_RETURNTRANSFER, true);
        return curl_exec($curl);
    }
}
