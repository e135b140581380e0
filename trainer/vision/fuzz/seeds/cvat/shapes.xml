<annotations><meta/>
<image name="a.png" subset="train" width="64" height="48"><box label="cat" xtl="4" ytl="5" xbr="24.5" ybr="15" rotation="30"/>
<ellipse label="ball" cx="30" cy="30" rx="5" ry="3"/><tag label="day"/></image>
<image name="images/b.png" subset="val" width="64" height="48"><polygon label="dog" points="1,1;9.5,1;9,9"/>
<mask label="cat" left="2" top="3" width="10" height="8"/></image>
</annotations>
